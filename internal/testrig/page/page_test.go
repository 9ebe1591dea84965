package page

import "testing"

func TestWriteReplacesOnlyItsPlace(t *testing.T) {
	other := begin("b") + "kept\n" + end
	got, err := Write([]byte("x\n"+begin("a")+"old\n"+end+other), "a", "new\n")
	if want := "x\n" + begin("a") + "new\n\n" + end + other; err != nil || string(got) != want {
		t.Errorf("got %q, %v", got, err)
	}
	if text, err := Read(got, "b"); text != "kept\n" || err != nil {
		t.Errorf("read %q, %v", text, err)
	}
	if _, err := Write([]byte(begin("a")+other), "a", "new\n"); err == nil {
		t.Error("a place without its end mark was accepted")
	}
}
