"""The modules' panels. All that needs the desktop application is in this package."""
