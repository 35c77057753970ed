"""Reads the numbers in a document, in five stages. pipeline.py connects them.

| Stage | Result | Modules |
|---|---|---|
| Page | `Page` | documents, pdf_process, pdf_worker |
| Words | `Word` | text_layer, or page_recognition, detection, segmentation and line_recognition |
| Rows and columns | `Row` | layout, labels |
| Numbers | `NumberCandidate` | tokens, candidates |
| Confidence | `ScoredNumber` | calibration, confidence |
"""
