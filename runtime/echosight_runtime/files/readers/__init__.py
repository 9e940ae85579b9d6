"""From files to chips. Each format's library is imported when it is first needed."""
