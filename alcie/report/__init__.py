"""Tables, figures and the report page, from result files alone.

A function that takes `Results` saves a table or figure under `figures/`, and returns it for display.
"""

from alcie.report.verdict import verdict_text

__all__ = ["verdict_text"]
