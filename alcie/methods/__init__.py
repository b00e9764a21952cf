"""What is done against forgetting, one file each. A strategy names one as its `method`."""

METHODS = {
    "replay": "alcie.methods.replay:Replay",
}
