"""Plots and HTML pages. `page` and `style` serve every report; each other module is one report."""
