"""Time series: tables with a time column, or ready-made windows."""
