def penalty(logits):
    return logits.square().mean()
