"""What a job computes: training, deriving, predicting and timing."""
