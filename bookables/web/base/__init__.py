"""What all pages and API routes share: sessions, forms, tables, schemas and errors."""
