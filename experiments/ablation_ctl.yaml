# The effect of the CTL loss.
extends: billboard
systems: {}
axes:
  network.ctl: [true, false]
seeds: [0, 1, 2]
baseline: network.ctl=true
