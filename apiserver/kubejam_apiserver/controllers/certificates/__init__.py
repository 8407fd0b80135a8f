"""The controllers that approve, sign and clean up CertificateSigningRequests."""
