package rules

import (
	"time"

	"github.com/sluice/sluice/rules/internal/foreign"
)

// MaxSize is the most bytes that Parse and Load read for one set.
const MaxSize = 16 << 20

// What a set may hold. docs/limits.md lists these for users.
const (
	maxEntries     = foreign.MaxEntries // rules, breakers and access lists together
	maxPatterns    = 1_000              // in a set
	maxPatternSize = 2_000              // instructions in one compiled pattern
	maxItems       = foreign.MaxItems   // overrides and label values in a set
	maxText        = 4 << 20            // bytes of names, resources, labels and values in a set

	maxNamespaceBytes   = 256
	maxNameBytes        = 256
	maxResourceBytes    = 1024
	maxLabelBytes       = 128
	maxValueBytes       = 1024
	maxUnitBytes        = 64
	maxDescriptionBytes = 1024

	maxPerLabels   = 8
	maxMatchLabels = 16
	maxListItems   = 10_000  // overrides of a rule, or values in one list of a rule
	maxAccessItems = 100_000 // values in an access list
	maxTiers       = 1_000
	maxKeys        = 100_000_000
	maxBuckets     = 1_000
	maxProbes      = 1_000
	maxMinRequests = 1_000_000_000
	maxCount       = 1e12
	maxColdFactor  = 1_000

	minWindow        = time.Millisecond
	maxWindow        = foreign.MaxWindow
	maxWait          = 30 * day
	maxTokenInterval = 10 * maxWindow
)
