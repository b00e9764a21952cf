"""What is done against forgetting, one file each. A strategy names one as its `method`."""

METHODS = {
    "replay": "alcie.methods.replay:Replay",
    "ewc": "alcie.methods.ewc:Ewc",
    "lwf": "alcie.methods.lwf:Lwf",
    "derpp": "alcie.methods.derpp:Derpp",
    "agem": "alcie.methods.agem:Agem",
    "mir": "alcie.methods.mir:Mir",
    "merge": "alcie.methods.merge:Merge",
    "experts": "alcie.methods.experts:Experts",
}
