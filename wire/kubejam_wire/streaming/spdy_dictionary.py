"""The zlib dictionary that the SPDY/3 specification fixes for header blocks."""

_WORDS = (
    b"options, head, post, put, delete, trace, accept, accept-charset, accept-encoding, accept-language, "
    b"accept-ranges, age, allow, authorization, cache-control, connection, content-base, content-encoding,"
    b" content-language, content-length, content-location, content-md5, content-range, content-type, date,"
    b" etag, expect, expires, from, host, if-match, if-modified-since, if-none-match, if-range, "
    b"if-unmodified-since, last-modified, location, max-forwards, pragma, proxy-authenticate, "
    b"proxy-authorization, range, referer, retry-after, server, te, trailer, transfer-encoding, upgrade, "
    b"user-agent, vary, via, warning, www-authenticate, method, get, status, 200 OK, version, HTTP/1.1, "
    b"url, public, set-cookie, keep-alive, origin"
)
_TEXT = (
    b"100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505203 "
    b"Non-Authoritative Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized403 "
    b"Forbidden404 Not Found500 Internal Server Error501 Not Implemented503 Service UnavailableJan Feb Mar"
    b" Apr May Jun Jul Aug Sept Oct Nov Dec 00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMTchunked,text/ht"
    b"ml,image/png,image/jpg,image/gif,application/xml,application/xhtml+xml,text/plain,text/javascript,pu"
    b"blicprivatemax-age=gzip,deflate,sdchcharset=utf-8charset=iso-8859-1,utf-,*,enq=0."
)

DICTIONARY = b"".join(len(word).to_bytes(4) + word for word in _WORDS.split(b", ")) + _TEXT
