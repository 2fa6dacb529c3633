"""Drawing results. Views describe a report as blocks; each format draws blocks. Nothing here needs torch."""
