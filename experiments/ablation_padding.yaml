# The paper assumes that an excerpt's padding contains no boundary, which may be false.
# With boundary_margin_s, only that many seconds of padding count in the boundary loss.
extends: billboard
song_share: 0.2
excerpts: {per_song: 2}
systems: {}
axes:
  excerpts.boundary_margin_s: [null, 4, 0]
seeds: [0, 1, 2]
baseline: excerpts.boundary_margin_s=null
