"""Event logs: group the rows into one record for each user, basket or session, with its items in time order."""
