"""The rules of CustomResourceDefinitions are in `resources.custom.definition`."""

from kubejam_apiserver.resources.custom.definition import Definition as Definition
