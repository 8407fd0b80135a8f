"""Kubernetes' protobuf encoding of every built-in kind, converted from and to its JSON form.

A body is the four bytes `k8s\\0` and then an envelope, whose field 1 holds apiVersion and kind and
whose field 2 holds the object. In a watch, each event has its length in the four bytes before it.

The protobuf library is not used. Kubernetes' JSON is not protobuf's JSON mapping (structs are
inlined, and times, quantities and bytes have forms of their own), so every field would pass
through Python all the same, on top of building the library's descriptors.
"""
