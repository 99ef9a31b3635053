package jq

import (
	"errors"
	"strconv"
	"strings"

	"quarantine.example/quarantine/guests/internal/text"
)

// parseSizes reads the argument parts.
func parseSizes(list string) (sizes []int, err error) {
	for field := range strings.SplitSeq(list, ",") {
		size, err := strconv.Atoi(field)
		if err != nil || size < 0 {
			return nil, errors.New(`argument "parts" must be sizes in bytes, such as "120,48"`)
		}
		sizes = append(sizes, size)
	}
	return sizes, nil
}

// decodeParts reads texts of these sizes, end to end, as one array.
func decodeParts(input []byte, sizes []int) ([]any, error) {
	errSizes := errors.New("the sizes of the parts do not add up to that of the input")
	array := make([]any, len(sizes))
	for i, size := range sizes {
		if size > len(input) {
			return nil, errSizes
		}
		var err error
		if array[i], err = decodePart(input[:size:size]); err != nil {
			return nil, err
		}
		input = input[size:]
	}
	if len(input) > 0 {
		return nil, errSizes
	}
	return []any{array}, nil
}

// decodePart returns a part's value, an array if it has several, or a string if it is not JSON.
func decodePart(part []byte) (any, error) {
	values, err := decode(part)
	switch {
	case err != nil || len(values) == 0:
		repaired, err := text.Repair(part)
		return string(repaired), err
	case len(values) == 1:
		return values[0], nil
	}
	return values, nil
}
