"""Users' models with a hidden variable in each row."""
