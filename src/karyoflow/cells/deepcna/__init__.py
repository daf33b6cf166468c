"""Our version of DeepCNA; docs/cells.md lists its departures from the paper."""
