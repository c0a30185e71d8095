"""A document as HTML, PDF and Markdown, and a table as LaTeX. Each format does its own escaping."""
