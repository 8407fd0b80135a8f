"""The controllers that look after nodes, and take pods off those that have failed."""
