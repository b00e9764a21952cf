"""Write the tops of Fashion Product Images as a table whose category is the gender, for the profile `methods_alike`.

python scripts/tops_by_gender.py FOLDER tops.csv
"""

import sys
from pathlib import Path

import pandas as pd

from alcie.data.domains import shipped_map

if len(sys.argv) != 3 or not Path(sys.argv[1], "styles.csv").is_file():
    sys.exit(__doc__)
folder = Path(sys.argv[1]).resolve()
columns = {"id": "id", "gender": "category", "productDisplayName": "caption"}
styles = pd.read_csv(folder / "styles.csv", usecols=[*columns, "articleType"], dtype=str)
tops = styles[styles["articleType"].isin(shipped_map("fashion-products")["tops"])]
table = tops[list(columns)].rename(columns=columns)
table.assign(image=[folder / "images" / f"{name}.jpg" for name in table["id"]]).to_csv(
    sys.argv[2], index=False
)
