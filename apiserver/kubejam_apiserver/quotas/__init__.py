"""What objects use of a namespace's resources, for LimitRanges and ResourceQuotas."""
