package programs

// Lsof is the program by which Stagger learns on macOS who has connected.
func Lsof() Bundle {
	return Bundle{Name: "lsof", Programs: map[string]string{"lsof": ""}, Conda: []string{"lsof=4.99.6"}}
}
