# In-sample scores, corrected by the optimism that the bootstrap finds.
name: bootstrap
