"""The controllers that look after nodes, and put pods on them or take them off."""
