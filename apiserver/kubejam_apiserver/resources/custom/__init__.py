"""CustomResourceDefinitions, and the shapes, validation and resources that their schemas give."""
