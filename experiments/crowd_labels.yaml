# The effect of a simulated crowd's boundaries when only a fifth of the songs have full labels.
# Run experiments/crowd_labels.py first: it writes the corpus simulated_crowd.
extends: billboard
corpora: [billboard, simulated_crowd]
systems:
  few: {song_share: 0.2}
  few+simulated crowd: {song_share: 0.2, extra: [simulated_crowd], versus: few}
