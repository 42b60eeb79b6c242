"""Jobs on the platform itself, through its API: submitting, following and stopping them."""
