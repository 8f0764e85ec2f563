package bulkhead

import (
	"context"
	"errors"
	"slices"

	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/internal/object"
)

// tearDown runs the onDelete nodes, and then removes the children.
func (ps *pass) tearDown(ctx context.Context) (*Result, error) {
	program, noProgram := ps.lastProgram(ctx)
	return ps.tearDownWith(ctx, program, noProgram)
}

func (ps *pass) tearDownWith(ctx context.Context, program *program, noProgram error) (*Result, error) {
	before, through, err := ps.farewell(ctx, program, noProgram)
	if !through {
		return before, err
	}
	result, err := ps.removeAll(ctx, program, before)
	ps.userCodeFailed = ps.userCodeFailed || noProgram != nil && !errors.Is(noProgram, errNoGraph)
	return result, err
}

// removeAll adds to the result of a farewell, which may be nil.
func (ps *pass) removeAll(ctx context.Context, program *program, before *Result) (*Result, error) {
	e := ps.engine
	removed, err := e.applier.Teardown(ctx, ps.given, ps.passOptions(program))
	if err != nil {
		return nil, err
	}
	if before != nil {
		removed.Objects = append(slices.DeleteFunc(before.Objects, isUnchanged), removed.Objects...)
		removed.Warnings = append(before.Warnings, removed.Warnings...)
	}
	reportsOnly := e.opts.ReportOnly && ps.parent != nil
	nothingLeft := len(removed.Objects)+len(removed.Errors) == 0
	if reportsOnly && !removed.TornDown && (nothingLeft || object.Annotation(ps.current, AbandonAnnotation) == "true") {
		if removed, err = ps.abandon(ctx, removed); err != nil {
			return nil, err
		}
	}
	result := ps.resultOf(removed)
	if before != nil {
		result.Nodes = before.Nodes
	}
	if !result.TornDown {
		ps.concludeReads(result, result.reached)
	}
	result.judgeTeardown(ps.current.GetGeneration(), reportsOnly)
	return result, nil
}

// abandon lets a parent go without the teardown that was only predicted.
func (ps *pass) abandon(ctx context.Context, predicted *applyset.Result) (*applyset.Result, error) {
	result, err := ps.engine.applier.Abandon(ctx, ps.given)
	if err != nil {
		return nil, err
	}
	for _, left := range predicted.Objects {
		result.Objects = append(result.Objects, applyset.ObjectResult{Ref: left.Ref, Node: left.Node, Action: applyset.Held, Note: "the engine only reports"})
		result.Warnings = append(result.Warnings, left.Ref.String()+": it is left behind")
	}
	result.Errors = append(result.Errors, predicted.Errors...)
	return result, nil
}
