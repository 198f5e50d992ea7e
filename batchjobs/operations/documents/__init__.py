"""Jobs as data, in the JSON form of Quartz's job-scheduling-data schema."""
