"""Keeps the ConfigMap that holds the cluster's CA certificate in every namespace."""

from kubejam_apiserver.admission.service_accounts import ROOT_CA
from kubejam_apiserver.controllers.namespaces.publisher import Publisher
from kubejam_wire.kube.objects import Object


class RootCaPublisher(Publisher):
    resource = "configmaps"
    name = ROOT_CA

    def content(self) -> Object:
        return {"data": {"ca.crt": self.env.identity.authority.pem}}
