"""Study design: songs, clips, tasks, audio stimuli and cost."""
