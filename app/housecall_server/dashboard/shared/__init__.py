"""What all pages share: routing, rendering, forms, cookies and live updates."""
