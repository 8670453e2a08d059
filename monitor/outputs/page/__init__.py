"""The page: one HTML file that holds its data, styles and scripts."""

from monitor.outputs.page.document import PageLimits, render_page, render_page_data

__all__ = ["PageLimits", "render_page", "render_page_data"]
