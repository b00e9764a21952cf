"""The thesis's tables and data figures outside chapter 6, by file name."""

SCORE_TABLES = [*(f"table_5_{n}" for n in range(2, 14)), *(f"table_a_{n}" for n in range(1, 13))]
TABLES = ["table_4_1", "table_5_1", *SCORE_TABLES, "table_5_14", "table_5_15", "table_5_16"]
FIGURES = ["figure_4_2", *(f"figure_5_{n}" for n in range(1, 6))]
