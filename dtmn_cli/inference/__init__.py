"""The one path from features to predictions, shared by the recipes and `dtmn analyze`."""
