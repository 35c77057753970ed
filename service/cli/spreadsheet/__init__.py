"""Read the table of `index --metadata`.

cells.py parses one cell, columns.py infers a column's type, lookup.py finds the images that a cell
names, and join.py combines them.
"""
