package tracking

// IndexBytes returns the memory that a worker's index is charged for a name, when it is listed under so many patterns.
func IndexBytes(name string, patterns int) int {
	const perName, perPattern = 40, 50
	return len(name) + perName + perPattern*patterns
}
