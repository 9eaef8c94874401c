# Table 2 of the MuSFA paper. Omitted keys default to the paper's values.
corpora: [harmonix, salami, rwc_pop, isophonics, hlsd]
tests: {harmonix: 4, salami: held_out, rwc_pop: held_out, isophonics: held_out}
systems:
  MuSFA-24s: {chunk_s: 24}
  MuSFA-24s (HLSD): {chunk_s: 24, extra: [hlsd], versus: MuSFA-24s}
  MuSFA-36s: {chunk_s: 36, tests: [harmonix]}
  MuSFA-36s (HLSD): {chunk_s: 36, tests: [harmonix], extra: [hlsd], versus: MuSFA-36s}
  # The training budgets of DSF and CNN-Chorus are not published, and were chosen for musfa.
  Scluster: {network: {name: scluster}, tests: [harmonix]}
  DSF + Scluster:
    network: {name: dsf}
    training: {epochs: 40, batch: 8}
    tests: [harmonix]
    versus: Scluster
  CNN-Chorus:
    network: {name: cnn_chorus, layers: 7}
    chunk_s: 96
    training: {epochs: 40, batch: 32}
    tests: [harmonix]
