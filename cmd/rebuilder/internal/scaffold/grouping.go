package scaffold

import "slices"

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

// groupBy keeps the order of the items, and of each group's first.
func groupBy[T any](items []T, keyOf func(T) string) (groups [][]T) {
	places := map[string]int{}
	for _, item := range items {
		key := keyOf(item)
		if _, known := places[key]; !known {
			places[key], groups = len(groups), append(groups, nil)
		}
		groups[places[key]] = append(groups[places[key]], item)
	}
	return groups
}

// cluster puts each item with the first group whose first item it is like.
func cluster[T any](items []T, alike func(a, b T) bool) (groups [][]T) {
	for _, item := range items {
		if i := slices.IndexFunc(groups, func(group []T) bool { return alike(group[0], item) }); i >= 0 {
			groups[i] = append(groups[i], item)
		} else {
			groups = append(groups, []T{item})
		}
	}
	return groups
}
