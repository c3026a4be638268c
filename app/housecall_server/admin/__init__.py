"""What admins see of the queue, the leases and the runners, and how they steer them."""
