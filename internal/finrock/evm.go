package finrock

// IsEVMAddress reports whether s has the form of an Ethereum address. [CheckDestination] checks its checksum.
func IsEVMAddress(s string) bool { return evmAddress.MatchString(s) }
