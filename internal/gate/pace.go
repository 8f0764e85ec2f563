package gate

import "time"

// paceLife is how long a line's answers say something about the server.
const paceLife = 10 * time.Second

// A pace is a moving average of how long a line's requests take.
type pace struct {
	average time.Duration
	noted   time.Time
}

func (p *pace) note(took time.Duration, now time.Time) {
	if now.Sub(p.noted) > paceLife {
		p.average = took
	}
	p.average, p.noted = p.average+(took-p.average)/8, now
}

// paceBeside returns that of the quickest line of another kind, or zero. A webhook slows some kinds, and load slows them all.
func (g *Gate) paceBeside(own *line, now time.Time) (quickest time.Duration) {
	found := false
	for _, l := range g.lines {
		if l.key.kind != own.key.kind && now.Sub(l.pace.noted) <= paceLife && (!found || l.pace.average < quickest) {
			quickest, found = l.pace.average, true
		}
	}
	return quickest
}
