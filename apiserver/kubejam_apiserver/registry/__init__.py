"""The verbs of the API, the same for every resource and for routes and controllers alike."""
