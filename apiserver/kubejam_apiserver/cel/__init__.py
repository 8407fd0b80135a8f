"""The Common Expression Language, as the API server offers it. Import it only when it is needed.

cel-expr-python parses expressions, checks their types and supplies the standard functions. The
checked tree is walked here, because that library's own runtime cannot hold Kubernetes' types
(quantities, URLs, lists whose order does not count), cannot count cost or be interrupted, and
gives up after 10,000 iterations, which valid rules exceed.
"""
