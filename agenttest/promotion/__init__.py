"""From a recording to a promoted tape, and keeping those tapes current."""
