"""What training minimises: one module a loss, chosen in `choice`.

A loss reads the clicked item's score and the slots' scores, where everything but a usable negative is MASKED. It writes
each negative's dL/ds over its score, and gives back the loss and the clicked item's dL/ds.
"""
