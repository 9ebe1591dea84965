package adminserver

import (
	"errors"
	"strings"
	"testing"
)

func TestNewFieldsWaitForEveryMember(t *testing.T) {
	s := newStory(t, twoRules)
	banning := s.parse("rules: [{name: a, resource: a, per: user, limit: 5/m, ban: 15m}]")
	s.lagging = errors.New("n2 reads format 1")
	if _, err := s.try(push(banning), forGood); !errors.Is(err, s.lagging) || !strings.Contains(err.Error(), "ban") {
		t.Fatalf("got %v, want an error that names the field and the member", err)
	}
	s.do(s.limit("a", 2), forGood)
	s.lagging = nil
	s.do(push(banning), forGood)
}
