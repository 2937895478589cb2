package tablepattern

import "regexp/syntax"

// mayBegin reports whether a program may match some text that has a prefix. It takes every assertion to hold.
func mayBegin(program *syntax.Prog, prefix string) bool {
	threads := map[uint32]bool{}
	follow(program, threads, uint32(program.Start)) //nolint:gosec // an index into the program
	for _, r := range prefix {
		next := map[uint32]bool{}
		for at := range threads {
			if step := &program.Inst[at]; takes(step, r) {
				follow(program, next, step.Out)
			}
		}
		threads = next
	}
	return len(threads) > 0
}

// follow adds a step, and those that come after it without taking a character.
func follow(program *syntax.Prog, threads map[uint32]bool, at uint32) {
	if threads[at] {
		return
	}
	threads[at] = true
	switch step := &program.Inst[at]; step.Op {
	case syntax.InstAlt, syntax.InstAltMatch:
		follow(program, threads, step.Out)
		follow(program, threads, step.Arg)
	case syntax.InstCapture, syntax.InstEmptyWidth, syntax.InstNop:
		follow(program, threads, step.Out)
	default:
	}
}

func takes(step *syntax.Inst, r rune) bool {
	switch step.Op {
	case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
		return step.MatchRune(r)
	default:
		return false
	}
}
